package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	dispatchv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/dispatch/v1"
	"github.com/holdfast-mcp/holdfast/internal/starter"
	"github.com/holdfast-mcp/holdfast/services/dispatch"
)

type dispatchSettings struct {
	config dispatch.Config
	linked []LinkedServer
	env    []string
}

func (s *dispatchSettings) addFlags(flags *pflag.FlagSet) {
	oneOf[dispatch.Isolation]("session", "user", "shared").
		add(flags, &s.config.Server.Isolation, "isolation", "session", "who shares one connection to the server")
	flags.BoolVar(&s.config.Server.ForwardRoots, "forward-roots", false, "let the server ask clients for their roots")
	flags.StringArrayVar(&s.env, "env", nil, "give the server `NAME[=VALUE]`, by default with Holdfast's own value; may be repeated")
	count.add(flags, &s.config.MaxChildren, "max-children", "64", "at this many child processes, the longest idle makes room")
	count.add(flags, &s.config.MaxCallsPerSession, "max-calls", "256", "how many calls a session may have in flight")
	size.add(flags, &s.config.MaxMessageBytes, "max-message", "32MiB", "the largest message that a server may send")
	duration.add(flags, &s.config.CallSilence, "call-timeout", "30m", "how long a call may be silent")
	duration.add(flags, &s.config.IdleTimeout, "idle-timeout", "30m", "when to close an idle server connection that belongs to no session")
	duration.add(flags, &s.config.DrainTimeout, "drain-timeout", "25s", "how long shutdown waits for running calls")
}

// server picks what to serve: the command, the linked server or the starter tools.
func (s *dispatchSettings) server(command []string) (dispatch.Server, error) {
	server := s.config.Server
	switch {
	case len(s.linked) > 1 || len(s.linked) == 1 && len(command) > 0:
		return server, errors.New("only one server can be served: a linked one or a command")
	case len(s.linked) == 1:
		server.Name, server.Linked = s.linked[0].Name, s.linked[0].Server
	case len(command) == 0:
		server.Name, server.Linked = "starter", starter.NewServer(version())
	default:
		server.Name, server.Command, server.Args = filepath.Base(command[0]), command[0], command[1:]
	}
	for _, variable := range s.env {
		if !strings.Contains(variable, "=") {
			value, ok := os.LookupEnv(variable)
			if !ok {
				return server, fmt.Errorf("--env %s: the variable is not set", variable)
			}
			variable += "=" + value
		}
		server.Env = append(server.Env, variable)
	}
	return server, nil
}

func (s *dispatchSettings) open(p *process, command []string, at peers) (*dispatch.Service, error) {
	server, err := s.server(command)
	if err != nil {
		return nil, err
	}
	config := s.config
	config.Server, config.AuthAddress, config.Shards, config.Version = server, at.auth, at.shards, version()
	config.Dialer, config.Log = p.dialer("dispatch"), p.log.With("role", "dispatch")
	service, err := dispatch.New(config)
	if err != nil {
		return nil, err
	}
	service.Register(p.grpc)
	p.health.roles[dispatchv1.DispatchService_ServiceDesc.ServiceName] = service
	return service, nil
}

func dispatchCommand(options Options) *cobra.Command {
	settings := dispatchSettings{linked: options.Servers}
	var at peers
	cmd := serviceCommand("dispatch [flags] [-- COMMAND ARGS…]", "Run the dispatch role: the MCP servers and the calls to them",
		func(p *process, command []string) (role, error) { return settings.open(p, command, at) })
	takeServerCommand(cmd)
	settings.addFlags(cmd.Flags())
	at.addAuthFlag(cmd.Flags())
	at.addShardsFlag(cmd.Flags())
	return cmd
}

// takeServerCommand insists on "--", so that no flag goes to the wrong program.
func takeServerCommand(cmd *cobra.Command) {
	cmd.Flags().SetInterspersed(false) // or the server's flags are refused as Holdfast's
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
			return fmt.Errorf("put -- before the server's command: %s -- %s …", cmd.CommandPath(), args[0])
		}
		return nil
	}
}
