package subjects

// Components is the query for a page of an application's components.
const Components Verb = "components"
