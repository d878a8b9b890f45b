package ibstress_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"

	"ibstress"
)

// Every port asks for the NodeRecord of its peer, by LID.
func init() {
	err := ibstress.Register("peer-node", ibstress.Op{
		Name: "node", Method: ibstress.Get, Attribute: 0x11, Mask: 1, Size: 108,
		Fill: func(record []byte, _, peer ibstress.Port) { binary.BigEndian.PutUint16(record, peer.LID) },
		Check: func(record []byte, _, peer ibstress.Port) bool {
			return binary.BigEndian.Uint64(record[24:]) == peer.GUID
		},
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleRegister() {
	result, err := ibstress.Run(context.Background(), "peer-node", "--target=model", "--ports=100", "--rounds=3")
	if err != nil {
		log.Fatal(err)
	}
	totals, _ := result.Totals()
	fmt.Println(totals.Succeeded, "succeeded:", result.Verdict().Text)
	// Output: 300 succeeded: all done
}
