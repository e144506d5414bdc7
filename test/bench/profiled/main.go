// Profiled is Holdfast with net/http/pprof at the address that BENCH_PPROF names.
package main

import (
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"

	"github.com/holdfast-mcp/holdfast"
)

func main() {
	if address := os.Getenv("BENCH_PPROF"); address != "" {
		go func() { log.Fatal(http.ListenAndServe(address, nil)) }()
	}
	holdfast.Main()
}
