package main

func measureCalls(l *lab) error {
	servers, err := l.start(serveShared, serveSession, serveModern, rolesShared, rolesModern)
	if err != nil {
		return err
	}
	turns, err := l.compare(servers, workload{name: "calls", step: (*client).echo, units: 1})
	if err != nil {
		return err
	}
	printRates("Tool calls", "call", servers, turns)
	return nil
}
