package subjects

// Survey asks the writer who waits in a pool's queues.
const Survey Verb = "survey"
