package launch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// mainPort is the name of an actor's $PORT, and of the port that is meant if none is named.
const mainPort = "http"

const loopback = "127.0.0.1"

// portTable is a run's named ports. Once it is sealed it is only read.
type portTable struct {
	// taken has the numbers that all runs of this worker have reserved.
	taken *sync.Map
	ports []*v1.Port
	// reserved are this run's numbers in taken, and unlocks undo their lockPort.
	reserved []uint32
	unlocks  []func()
	// fixed are the numbers that the spec gives.
	fixed  []uint32
	sealed bool
	// private is set for the ports of a sandboxed actor, which no other program can hold.
	private bool
}

// declare adds the ports of the spec and of the annotation, and an actor's main port. The first of a name wins.
func (t *portTable) declare(input Input) error {
	annotated, err := annotatedPorts(input.Metadata.GetAnnotations())
	if err != nil {
		return fmt.Errorf("the annotation %s is malformed: %w", v1.PortsAnnotation, err)
	}
	declared := slices.Concat(input.Spec.GetPorts(), annotated)
	if input.Serves {
		declared = append(declared, &v1.Port{Name: mainPort})
	}
	for _, port := range declared {
		t.fixed = append(t.fixed, port.GetPort())
	}
	for _, port := range declared {
		if t.find(port.GetName()) != nil {
			continue
		}
		port = proto.CloneOf(port)
		if input.Serves && port.GetName() == mainPort {
			port.Address = cmp.Or(port.GetAddress(), loopback)
		}
		if err := t.add(port); err != nil {
			return err
		}
	}
	return nil
}

func annotatedPorts(annotations map[string]string) (ports []*v1.Port, _ error) {
	text, given := annotations[v1.PortsAnnotation]
	if !given {
		return nil, nil
	}
	var entries []struct {
		ServiceName, Address string
		Port                 uint16
	}
	if err := json.Unmarshal([]byte(text), &entries); err != nil {
		return nil, errors.New("it must be a JSON array of {serviceName, address, port}")
	}
	for _, entry := range entries {
		if err := errors.Join(names.CheckPortName(entry.ServiceName), names.CheckAddress(entry.Address)); err != nil {
			return nil, err
		}
		ports = append(ports, &v1.Port{Name: entry.ServiceName, Address: entry.Address, Port: uint32(entry.Port)})
	}
	return ports, nil
}

func (t *portTable) add(port *v1.Port) (err error) {
	if len(t.ports) == names.MaxPorts {
		return fmt.Errorf("a program can have at most %d ports", names.MaxPorts)
	}
	port.Address, port.Protocol = cmp.Or(port.GetAddress(), "localhost"), cmp.Or(port.GetProtocol(), v1.Port_TCP)
	if port.GetPort() == 0 {
		if port.Port, err = t.choose(port); err != nil {
			return fmt.Errorf("no port could be chosen for %q: %w", port.GetName(), err)
		}
	}
	t.ports = append(t.ports, port)
	return nil
}

func (t *portTable) choose(port *v1.Port) (uint32, error) {
	if t.private {
		return t.firstPrivate(), nil
	}
	const tries = 100
	for range tries {
		number, err := freePort(port)
		if err != nil || t.reserve(number) {
			return number, err
		}
	}
	return 0, errors.New("none is free")
}

// firstPrivate is the lowest free number from 8080. It is the same at every start, so restored memory finds its ports.
func (t *portTable) firstPrivate() uint32 {
	number := uint32(8080)
	for slices.ContainsFunc(t.ports, func(port *v1.Port) bool { return port.GetPort() == number }) || slices.Contains(t.fixed, number) {
		number++
	}
	return number
}

// reserve returns false if another run on this machine has the number.
func (t *portTable) reserve(number uint32) bool {
	if _, taken := t.taken.LoadOrStore(number, true); taken {
		return false
	}
	unlock, ours := lockPort(number)
	if !ours {
		t.taken.Delete(number)
		return false
	}
	t.reserved, t.unlocks = append(t.reserved, number), append(t.unlocks, unlock)
	return true
}

// freePort asks the kernel for a number that nothing listens on.
func freePort(port *v1.Port) (uint32, error) {
	var (
		config net.ListenConfig
		socket io.Closer
		bound  net.Addr
	)
	address := net.JoinHostPort(port.GetAddress(), "0")
	if port.GetProtocol() == v1.Port_UDP {
		conn, err := config.ListenPacket(context.Background(), "udp", address)
		if err != nil {
			return 0, err
		}
		socket, bound = conn, conn.LocalAddr()
	} else {
		listener, err := config.Listen(context.Background(), "tcp", address)
		if err != nil {
			return 0, err
		}
		socket, bound = listener, listener.Addr()
	}
	parsed, err := netip.ParseAddrPort(bound.String())
	return uint32(parsed.Port()), errors.Join(err, socket.Close())
}

func (t *portTable) find(name string) *v1.Port {
	port, _ := choosePort(t.ports, name, true)
	return port
}

// serve returns the port of that name. Naming one before the launch is enough to declare it.
func (t *portTable) serve(name string) (*v1.Port, error) {
	port, err := choosePort(t.ports, name, true)
	switch {
	case err == nil:
		return port, nil
	case t.sealed:
		return nil, fmt.Errorf("the program %w", err)
	}
	if err := names.CheckPortName(name); err != nil {
		return nil, fmt.Errorf("the port's name %w", err)
	}
	port = &v1.Port{Name: name}
	return port, t.add(port)
}

func (t *portTable) seal() { t.sealed = true }

func (t *portTable) release() {
	for i, number := range t.reserved {
		t.unlocks[i]()
		t.taken.Delete(number)
	}
	t.reserved, t.unlocks = nil, nil
}

// published returns the ports with addresses to connect to. A wildcard becomes host, or the loopback if that is empty.
func (t *portTable) published(host string) (ports []*v1.Port) {
	for _, port := range t.ports {
		port = proto.CloneOf(port)
		if ip, err := netip.ParseAddr(port.GetAddress()); err == nil && ip.IsUnspecified() {
			port.Address = loopback
			if ip.Is6() {
				port.Address = netip.IPv6Loopback().String()
			}
			port.Address = cmp.Or(host, port.GetAddress())
		}
		ports = append(ports, port)
	}
	return ports
}

// choosePort finds a port by name or, if none is named, the main one: the only one, or "http".
func choosePort(ports []*v1.Port, name string, named bool) (*v1.Port, error) {
	if !named && len(ports) == 1 {
		return ports[0], nil
	}
	wanted := mainPort
	if named {
		wanted = name
	}
	var known []string
	for _, port := range ports {
		if port.GetName() == wanted {
			return port, nil
		}
		known = append(known, port.GetName())
	}
	switch {
	case len(ports) == 0:
		return nil, errors.New("has no ports; it declares one in spec.ports, or by using portForServing")
	case named:
		return nil, fmt.Errorf("has no port %s; %s", apierr.Quote(name), apierr.Suggest(name, known))
	default:
		return nil, fmt.Errorf("has the ports %q, so one must be named", known)
	}
}

// MainAddress is host:port of the program's main port.
func (r *Run) MainAddress() (string, error) {
	port, err := choosePort(r.ports.published(""), "", false)
	if err != nil {
		return "", fmt.Errorf("the program %w", err)
	}
	return net.JoinHostPort(port.GetAddress(), strconv.Itoa(int(port.GetPort()))), nil
}
