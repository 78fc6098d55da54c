package server

import (
	"net/http"

	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const statusPath = "/v1/status"

// describe fills in what only this server knows of itself.
func (s *server) describe(status *v1.ServerStatus) {
	web, _ := s.settings.TLS.schemes()
	status.HttpUrl = web + "://" + s.api.addr.String()
	disk := s.disk.Read()
	status.FreeBytes, status.DiskLow = disk.FreeBytes, disk.Low
	status.Clock = s.clockStatus()
}

// status asks no writer, since it is wanted most when there is none.
func (s *server) status(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet {
		respond.WrongMethod(w, http.MethodGet)
		return
	}
	status, reply := s.members.Status(), respond.Reply{Format: codec.JSON}
	status.LogId = s.store.Head().LogID
	err := s.store.Read(func(state views.State) {
		for _, worker := range state.Workers() {
			name := worker.GetMetadata().GetName()
			status.Workers = append(status.Workers, &v1.WorkerLoad{
				Name: name, State: worker.GetStatus().GetState().String(), Unreachable: worker.GetStatus().GetUnreachable(),
				Slots: worker.GetSpec().GetSlots(), UsedSlots: uint32(state.UsedSlots(name)),
			})
		}
	})
	if err == nil {
		reply.Body, err = codec.MarshalJSON(status)
	}
	if err != nil {
		reply = respond.Failure(codec.JSON, err)
	}
	reply.ToHTTP(w)
}
