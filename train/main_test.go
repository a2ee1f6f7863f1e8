package train_test

import (
	"runtime/debug"
	"testing"
)

// The tests make much garbage and keep little, so at the usual pace the collector takes a fifth of their time.
func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	m.Run()
}
