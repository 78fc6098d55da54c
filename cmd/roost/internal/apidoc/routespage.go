package apidoc

import "strings"

const routesIntro = "Every route of the HTTP API, which a server has at `--http-addr`. [openapi.json](../openapi.json) has the same for programs.\n" +
	"A request needs the header `Authorization: Bearer TOKEN`, unless its route says otherwise. Parameters go in the query, as UTF-8.\n" +
	"The routes under `/v1/link/` and `/v1/console/` serve the workers and the console, and are no part of the API."

// routesPage describes each route that only HTTP has, and then lists those that are also NATS subjects.
func routesPage(endpoints []Endpoint) []byte {
	p := newPage("HTTP routes", routesIntro)
	for _, r := range otherRoutes() {
		p.printf("\n## %s\n\n`%s %s`\n\n%s.", r.id, r.method, r.path, r.summary)
		if r.open {
			p.printf(" It needs no token.")
		}
		p.printf("\n")
		p.paragraph(r.description)
		p.table(routeColumns, [][]string{r.cells()})
	}
	p.printf("\n## Commands and queries\n")
	var rows [][]string
	for _, e := range endpoints {
		for _, r := range e.routes() {
			rows = append(rows, append([]string{code(r.method + " " + r.path)}, r.cells()...))
		}
	}
	p.table(append([]string{"Route"}, routeColumns...), rows)
	return p.bytes()
}

var routeColumns = []string{"Parameters", "Body", "Reply"}

func (r route) cells() []string {
	var parameters []string
	if r.query != nil {
		parameters = append(parameters, link(r.query))
	}
	if r.acrossTenants {
		parameters = append(parameters, code("tenant"))
	}
	reply := r.reply.cell()
	if r.webSocket {
		reply = "A WebSocket"
	}
	return []string{strings.Join(parameters, ", "), r.request.cell(), reply}
}

func (c content) cell() string {
	if c.message != nil {
		return link(c.message)
	}
	var types []string
	for _, contentType := range c.types {
		types = append(types, code(contentType))
	}
	return strings.Join(types, " or ")
}
