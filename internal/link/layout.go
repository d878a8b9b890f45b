package link

import (
	"structs"
	"sync/atomic"
)

// These are the constants and structures of c/link.h.
const (
	chunk         = 1 << 16
	requestChunks = 1 << 10
	replyChunks   = 1 << 13
	sessionSize   = (1 + requestChunks + replyChunks) * chunk
	sessionMagic  = 0x1b5a0001

	// Offsets in a record's header.
	headLength = 16
	headLID    = 28
	headGRH    = 32
	headGID    = 36

	rmppFlags, rmppActive = 26, 1 // in a MAD
)

type sharedQueue struct {
	_       structs.HostLayout
	written atomic.Uint64
	_       [56]byte
	read    atomic.Uint64
	_       [56]byte
	asleep  atomic.Uint32
	_       [60]byte
	chunks  [replyChunks]uint16
}

type sharedSession struct {
	_                 structs.HostLayout
	magic, listensAt  uint32
	gid               [16]byte
	droppedReplies    atomic.Uint64
	_                 [32]byte
	requests, replies sharedQueue
}

type board struct {
	_      structs.HostLayout
	master atomic.Uint64 // its process id << 16 | its LID
	_      [56]byte
	unread atomic.Int64
	_      [56]byte
}
