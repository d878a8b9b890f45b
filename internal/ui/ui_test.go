package ui

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/engine"
)

func TestBarsComeBackAfterANote(t *testing.T) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer screen.Close()
	fd := int(screen.Fd())
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}))
	stderr, openErr := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	if err = errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	defer stderr.Close()
	defer time.AfterFunc(time.Minute, func() { _ = stderr.Close() }).Stop() // which ends a read
	var shown []byte
	await := func(text string) {
		t.Helper()
		for buffer := make([]byte, 1024); !bytes.Contains(shown, []byte(text)); {
			n, err := screen.Read(buffer)
			if shown = append(shown, buffer[:n]...); err != nil {
				t.Fatalf("no %q in %q: %v", text, shown, err)
			}
		}
		_, shown, _ = bytes.Cut(shown, []byte(text))
	}
	u, begun := &UI{Stderr: stderr}, make(chan struct{})
	close(begun)
	defer u.Watch([]Gauge{{Name: "soak", Progress: new(engine.Progress), Duration: time.Hour}}, begun)()
	await("soak")
	u.Note("a note")
	await("ibstress: a note")
	await("soak")
}
