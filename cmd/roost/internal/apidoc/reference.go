package apidoc

// Reference returns the manual's pages on the API, in Markdown, by file name.
func Reference(endpoints []Endpoint) map[string][]byte {
	messages, events := messagePages(endpoints)
	return map[string][]byte{
		"subjects.md": Subjects(endpoints),
		"routes.md":   routesPage(endpoints),
		messagesFile:  messages,
		eventsFile:    events,
	}
}
