package admin

import (
	"context"
	"maps"
	"slices"
	"sync"

	adminv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/admin/v1"
	dispatchv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/dispatch/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
)

func (s *service) ListUpstreams(ctx context.Context, _ *adminv1.ListUpstreamsRequest) (*adminv1.ListUpstreamsResponse, error) {
	members := s.dispatchers.Members()
	if len(members) == 0 {
		return nil, fault.New(fault.Unavailable, "no dispatcher is found: check the edge's --dispatch")
	}
	ctx, cancel := context.WithTimeout(ctx, surveyWait)
	defer cancel()
	list := new(adminv1.ListUpstreamsResponse)
	var calls sync.WaitGroup
	asked := make(map[string]bool) // a dispatcher may have several addresses
	for _, address := range slices.Sorted(maps.Keys(members)) {
		d, status := members[address], &adminv1.DispatcherStatus{Address: address}
		switch {
		case d == nil:
			status.Error = "the dispatcher does not answer"
		case asked[d.ID]:
			continue
		default:
			asked[d.ID] = true
			calls.Go(func() {
				response, err := d.ListUpstreams(ctx, &dispatchv1.ListUpstreamsRequest{})
				status.Upstreams, status.Error = response.GetUpstreams(), fault.Message(err)
			})
		}
		list.Dispatchers = append(list.Dispatchers, status)
	}
	calls.Wait()
	return list, nil
}
