package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// scheduleCommands are those for an actor's holds, its times and its snapshots.
func (a *app) scheduleCommands() []*cobra.Command {
	var (
		duration time.Duration
		key      string
	)
	hold := a.verbCommand(verb{kind: kinds.Actor, name: subjects.Hold, short: "Wake an actor, and keep it awake for a time", waits: true, print: a.printSchedule, request: func(g verbInput) (proto.Message, error) {
		return &v1.HoldActorRequest{Name: g.name, Wait: g.wait, For: durationpb.New(duration), Key: key}, nil
	}})
	hold.Flags().DurationVar(&duration, "for", 10*time.Minute, "how long, from now")
	hold.Flags().StringVar(&key, "key", "", `tells this hold from others (default "operator")`)
	release := a.verbCommand(verb{kind: kinds.Actor, name: subjects.Release, short: "End an actor's holds", print: a.printSchedule, request: func(g verbInput) (proto.Message, error) {
		return &v1.ReleaseActorRequest{Name: g.name, Key: key}, nil
	}})
	release.Flags().StringVar(&key, "key", "", "end only the hold with this key (default: all, its program's too)")
	return []*cobra.Command{hold, release, a.scheduleCommand(), a.saveCommand(), a.salvageCommand()}
}

func (a *app) scheduleCommand() *cobra.Command {
	var (
		cmd              *cobra.Command
		at               string
		after, hold, ttl time.Duration
		noWake, noTTL    bool
	)
	cmd = a.verbCommand(verb{kind: kinds.Actor, name: subjects.Schedule, short: "Set when an actor is woken, or when it is deleted", print: a.printSchedule, request: func(g verbInput) (proto.Message, error) {
		flags := cmd.Flags()
		wake := &v1.WakeTime{After: ifGiven(flags, "wake-after", after), Never: noWake, Hold: ifGiven(flags, "wake-hold", hold)}
		if flags.Changed("wake-at") {
			parsed, err := time.Parse(time.RFC3339, at)
			if err != nil {
				return nil, apierr.Invalid("--wake-at", "%s is not a time such as 2030-01-02T09:00:00Z", apierr.Quote(at))
			}
			wake.At = timestamppb.New(parsed)
		}
		if proto.Size(wake) == 0 {
			wake = nil
		}
		return &v1.ScheduleActorRequest{Name: g.name, Wake: wake, Ttl: ifGiven(flags, "ttl", ttl), NoTtl: noTTL}, nil
	}})
	flags := cmd.Flags()
	flags.StringVar(&at, "wake-at", "", "wake it at this time, such as 2030-01-02T09:00:00Z")
	flags.DurationVar(&after, "wake-after", 0, "wake it this long from now")
	flags.DurationVar(&hold, "wake-hold", 0, "keep it awake for this long then (default 10s)")
	flags.BoolVar(&noWake, "no-wake", false, "remove its wake time")
	flags.DurationVar(&ttl, "ttl", 0, "delete it, with its data, this long from now")
	flags.BoolVar(&noTTL, "no-ttl", false, "remove its time to live")
	cmd.MarkFlagsOneRequired("wake-at", "wake-after", "no-wake", "ttl", "no-ttl")
	cmd.MarkFlagsMutuallyExclusive("wake-at", "wake-after", "no-wake")
	cmd.MarkFlagsMutuallyExclusive("ttl", "no-ttl")
	return cmd
}

func (a *app) printSchedule(reply proto.Message) error {
	actor, _ := objectOf(kinds.Actor, reply).(*v1.Actor)
	status := actor.GetStatus()
	parts := []string{fmt.Sprint(kinds.RefOf(actor), " is ", status.GetState())}
	say := func(what string, when *timestamppb.Timestamp) {
		if when != nil {
			parts = append(parts, what+" "+when.AsTime().Local().Format(time.RFC3339))
		}
	}
	for _, hold := range status.GetHolds() {
		say(fmt.Sprintf("held as %q until", hold.GetKey()), hold.GetUntil())
	}
	say("wakes at", status.GetWakeTime())
	say("is deleted at", status.GetExpireTime())
	_, err := fmt.Fprintln(a.out, strings.Join(parts, ", "))
	return err
}
