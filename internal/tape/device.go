package tape

// An Address is a place in a device's memory, in bytes. It may be in memory that PyTorch owns.
type Address uintptr

// Plus is the address n float64s further on.
func (a Address) Plus(n int) Address { return a + 8*Address(n) }

// A Stream is a queue of a device's work. It may be PyTorch's, and 0 is the default one.
type Stream uintptr

// A Device is a GPU, or the [Twin]. It is safe for concurrent use.
type Device interface {
	// Name is the maker's name for the card.
	Name() string

	// Processors counts the blocks of [MaxWarps] that can run at once.
	Processors() int

	// Room returns the bytes that can still be allocated.
	Room() (float64, error)

	// Allocate returns room for n float64s with arbitrary values, which Free gives back.
	Allocate(n int) (Address, error)
	Free(Address) error

	// Write and Read copy after the work of the default stream, and return when they are done. They are where the
	// failure of an earlier run shows.
	Write(to Address, data []float64) error
	Read(data []float64, from Address) error

	Load(*Plan) (Loaded, error)
}

// A Loaded plan is on a device. Its runs must follow each other.
type Loaded interface {
	// Teams counts those that can work at once.
	Teams() int

	// Run queues the plan, and does not wait.
	Run(Launch) error
	Close() error
}

// A Launch says where a run's memory is.
type Launch struct {
	Problems int
	Shared   Address

	// Problem k has its own memory Stride·k float64s after Own.
	Own    Address
	Stride int

	// Scratch has room for as many teams as there are problems, or as can work at once if that is fewer.
	Scratch Address
	Stream  Stream
}
