package kinds

// Components returns the kinds that an application can have as components, sorted.
func Components() []Kind { return []Kind{Actor, Application, Executable, Pool, ReplicaSet} }
