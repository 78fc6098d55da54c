package subjects

// Prepare has a template's image pinned, if that has failed, and its golden snapshot made again.
const Prepare Verb = "prepare"
