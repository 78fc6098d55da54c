package console

import (
	"cmp"
	"net/http"
	"net/url"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

const pageSize = 50

// query is a request to one of the console's queries.
type query struct {
	*http.Request
	caller     access.Caller
	parameters *v1.ConsoleRequest
	// tenant is empty for all, which only the admin can mean.
	tenant, name string
}

func checkViewer(caller access.Caller) error {
	if caller.IsAdmin() || caller.SeesChanges() {
		return nil
	}
	return apierr.New(v1.Error_PERMISSION_DENIED, "the console needs the admin's token, or one with the scope READ or WRITE")
}

func readQuery(r *http.Request) (query, error) {
	q := query{Request: r, caller: access.From(r.Context()), parameters: &v1.ConsoleRequest{}, name: r.PathValue("name")}
	if err := checkViewer(q.caller); err != nil {
		return q, err
	}
	var faults apierr.Faults
	values, err := url.ParseQuery(r.URL.RawQuery)
	faults.Check("query", err)
	codec.FillFromQuery(q.parameters, values, &faults)
	if q.tenant = cmp.Or(r.PathValue("tenant"), q.parameters.GetTenant(), q.caller.Tenant()); q.tenant != "" {
		faults.Check("tenant", names.Check(q.tenant))
	}
	if q.name != "" {
		faults.Check("name", names.CheckDotted(q.name))
	}
	return q, faults.Err()
}

func (q query) paging() projections.Paging {
	return projections.Paging{Size: pageSize, Token: q.parameters.GetPageToken()}
}

// all stands for all that the query's tenant holds.
func (q query) all() kinds.Ref { return kinds.Ref{Tenant: q.tenant} }

// read calls look if the caller may read ref, which must exist if it has a name.
func (c *Console) read(q query, ref kinds.Ref, look func(views.State)) (refusal error) {
	err := c.Store.Read(func(s views.State) {
		switch refusal = q.caller.May(s, access.Read, ref); {
		case refusal != nil:
		case ref.Name != "" && s.Get(ref) == nil:
			refusal = ref.NotFound()
		case look != nil:
			look(s)
		}
	})
	return cmp.Or(err, refusal)
}

func listOf(kind kinds.Kind, page projections.Page, err error) (proto.Message, error) {
	list := kind.ListType().New().Interface()
	return list, cmp.Or(err, proto.Unmarshal(codec.ListWire(page.Items, page.NextToken, page.Position), list))
}
