// Command build compiles the direct link's library for a package, under the name that ibstress looks for.
package main

import (
	"context"
	"log"
	"os"
	"path/filepath"

	"ibstress/internal/link"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 4 {
		log.Fatal("usage: build FOLDER GOARCH COMPILER [FLAG]...")
	}
	if err := link.Build(context.Background(), filepath.Join(os.Args[1], link.FileName(os.Args[2])), os.Args[3:]...); err != nil {
		log.Fatal(err)
	}
}
