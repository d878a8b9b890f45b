package target

import (
	"ibstress/internal/mad"
	"ibstress/internal/model"
)

func openModel(c Config) *Target {
	t := OnModel(model.New(c.Model))
	t.RMPP, t.GRH = c.Model.RMPP, c.SMGID
	return t
}

// OnModel returns a target for a model that sends tables whole.
func OnModel(sa *model.SA) *Target {
	t := &Target{
		Name: Model, Simulated: true, RMPP: true, CarriesGRH: true, Model: sa,
		Note:    "a simulated SA inside ibstress; the figures measure the generator, not an SM",
		Local:   Local{Name: "model", Prefix: mad.DefaultPrefix},
		connect: func(int) (Conn, error) { return sa.Connect(), nil },
		listen:  func() (Conn, error) { return sa.Listen(), nil },
	}
	t.Local.GUID, t.Local.LID, t.Local.SMLID = sa.Local()
	return t
}
