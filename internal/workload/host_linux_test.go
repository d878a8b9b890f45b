package workload

import (
	"sync/atomic"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/fabric"
	"ibstress/internal/job"
	"ibstress/internal/kerneltest/recording"
	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/ring"
)

func TestAHostSendsWhatLinuxWasRecordedToSend(t *testing.T) {
	for _, kernel := range recording.Kernels {
		scenes, err := recording.Load(kernel)
		if err != nil || len(scenes) == 0 {
			t.Fatalf("%d scenes of Linux %s: %v", len(scenes), kernel, err)
		}
		for _, scene := range scenes {
			t.Run(kernel+"/"+scene.Name, func(t *testing.T) {
				virtually(t, model.Config{Ports: recording.Ports}, func(t *testing.T, on *target.Target, sa *model.SA) {
					for _, difference := range recording.CompareTimes(scene, reenact(t, on, sa, scene)) {
						t.Error(difference)
					}
					if groups := sa.Groups(); len(groups) != 2 {
						t.Errorf("more than the two broadcast groups remain: %v", groups)
					}
				})
			})
		}
	}
}

// reenact gives one of our hosts the cues of a scene, once it has its groups and paths, and returns what it sends.
func reenact(t *testing.T, on *target.Target, sa *model.SA, scene recording.Scene) recording.Scene {
	if err := sa.HostJoin(sa.PortGUID(sa.Hosts), mad.BroadcastOf(recording.ChildPKey)); err != nil { // the switch holds it
		t.Fatal(err)
	}
	s := &stage{ModelFabric: target.ModelFabric{SA: sa}}
	s.cue(recording.Open)
	on.Fabric = s
	recorded := &recordedLoad{attempts: map[int]int{}}
	var cuesDue atomic.Int64
	cuesDue.Store(int64(len(scene.Cues)))
	runnertest.Run(t, on, 0, wrap("failover", func(session *job.Session, work *job.Work) {
		session.Run.EventsDue = func() int { return int(cuesDue.Load()) }
		recorded.start = time.Now().Add(2 * time.Second)
		recorded.intercept(work.SA)
		go func() {
			for _, c := range scene.Cues {
				time.Sleep(time.Until(recorded.start.Add(c.At)))
				s.cue(c.Cue)
				cuesDue.Add(-1)
			}
		}()
	}), "paths=3", "max-silence=5m")
	return recorded.Scene
}

// stage is a model whose ports have the recordings' two partitions, and whose events come on cue.
type stage struct {
	target.ModelFabric
	// notify is the storm's, and port the latest event of the recorded host.
	notify atomic.Pointer[func(fabric.Event)]
	port   fabric.Event
}

func (s *stage) Watch(notify func(fabric.Event)) (func(), error) {
	guid := s.GUIDs()[recording.Host]
	defer s.notify.Store(&notify)
	return s.ModelFabric.Watch(func(e fabric.Event) {
		e.Port.PKeys = []uint16{mad.DefaultPKey, recording.ChildPKey}
		if e.GUID == guid {
			s.port = e
		}
		notify(e)
	})
}

func (s *stage) cue(c recording.Cue) {
	const rate = 1e6 // so that no two replies come at one instant, and lose their order
	switch c {
	case recording.Open:
		s.SA.SetFaults(model.Faults{Delay: recording.Delay, Rate: rate})
	case recording.Shut:
		s.SA.SetFaults(model.Faults{Loss: 1})
	case recording.Busy:
		s.SA.SetFaults(model.Faults{Delay: recording.Delay, Rate: rate, Busy: 1})
	}
	for kind, cue := range recording.Events {
		if cue == c {
			notify := *s.notify.Load()
			s.port.Kind, s.port.Time = kind, time.Now()
			s.port.Port.Active = kind == fabric.PortActive || s.port.Port.Active && kind != fabric.LinkDown
			notify(s.port)
		}
	}
}

// recordedLoad records one host of a storm, from a start on.
type recordedLoad struct {
	engine.Workload
	*hostDriver
	start time.Time
	// attempts counts those of each request. With the request's number, that stands for a transaction id.
	attempts map[int]int
	recording.Recorder[[2]int]
}

func (r *recordedLoad) intercept(load *engine.Load) {
	newDriver := load.NewDriver
	r.Workload, load.Workload = load.Workload, r
	load.NewDriver = func(tasks *engine.Launcher) engine.Driver {
		r.hostDriver = newDriver(tasks).(*hostDriver)
		return r
	}
}

func (r *recordedLoad) Admit(t *engine.Task) bool {
	r.attempts[t.Step]++
	return r.hostDriver.Admit(t)
}

// Fill also moves the request to the model's only partition, and Judge moves its reply back.
func (r *recordedLoad) Fill(t *engine.Task, request *ring.MAD) {
	r.Workload.Fill(t, request)
	m := mad.Message(request[:])
	if at := time.Since(r.start); at >= 0 && t.ID == recording.Host {
		r.Note(at, [2]int{t.Step, r.attempts[t.Step]}, m)
	}
	setPKey(m, mad.DefaultPKey)
}

func (r *recordedLoad) Judge(t *engine.Task, reply []byte) engine.Verdict {
	setPKey(reply, r.partitionOf(&r.needs[t.Step]).pkey)
	return r.Workload.Judge(t, reply)
}

func setPKey(m mad.Message, pkey uint16) {
	switch m.Attribute() {
	case mad.AttrPath:
		path := mad.ParsePath(m.Data())
		path.PKey = pkey
		path.Put(m.Data())
	case mad.AttrMCMember:
		member := mad.ParseMember(m.Data())
		member.PKey = pkey
		member.Put(m.Data())
	}
}
