package target

import (
	"context"
	"strconv"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/human"
	"ibstress/internal/lab"
	"ibstress/internal/model"
	"ibstress/mad"
)

func openModel(c Config) *Target {
	t := OnModel(model.New(c.Model))
	t.RMPP, t.GRH = c.Model.RMPP, c.SMGID
	return t
}

// OnModel returns a target for a model that sends tables whole.
func OnModel(sa *model.SA) *Target {
	t := &Target{
		Name: Model, Simulated: true, RMPP: true, CarriesGRH: true, OwnLIDs: true, Disposable: true, Fabric: ModelFabric{SA: sa},
		Note:    "a simulated SA inside ibstress; the figures measure the generator, not an SM",
		Local:   Local{Name: "model", Prefix: mad.DefaultPrefix},
		connect: func(int) (Conn, error) { return sa.Connect(), nil },
		listen:  func() (Conn, error) { return sa.Listen(), nil },
	}
	t.Local.GUID, t.Local.LID, t.Local.SMLID = sa.Local()
	return t
}

// ModelFabric is the fabric of a model. Its nodes are its hosts, named by their port GUIDs.
type ModelFabric struct {
	foreign
	SA *model.SA
}

// GUIDs implements Fabric.
func (f ModelFabric) GUIDs() []uint64 { return f.SA.GUIDs() }

// NodeOf implements Fabric.
func (ModelFabric) NodeOf(portGUID uint64) (string, bool) { return human.GUID(portGUID), true }

// Settle implements Fabric: a model has no work of its own.
func (ModelFabric) Settle(context.Context, time.Duration) bool { return true }

// Watch implements Fabric.
func (f ModelFabric) Watch(notify func(fabric.Event)) (func(), error) { return f.SA.Watch(notify), nil }

// Do pulls and plugs cables.
func (f ModelFabric) Do(_ context.Context, a lab.Action) (lab.Takeover, error) {
	guid, _ := strconv.ParseUint(a.Node, 0, 64) // the model refuses 0
	switch a.Kind {
	case lab.Unlink:
		return lab.Takeover{}, f.SA.Unlink(guid)
	case lab.Relink:
		return lab.Takeover{}, f.SA.Relink(guid)
	}
	return lab.Takeover{}, ErrNoLab
}
