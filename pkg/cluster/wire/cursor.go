package wire

// cursor reads big-endian fields in order. Running out of bytes sets short and yields zero
// values from then on, so that a decoder checks once, at its end.
type cursor[T string | []byte] struct {
	rest  T
	short bool
}

func (c *cursor[T]) take(n int64) T {
	if n < 0 || n > int64(len(c.rest)) {
		c.rest, c.short = c.rest[:0], true
		return c.rest
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor[T]) uint(size int64) int64 {
	var value int64
	for field, i := c.take(size), 0; i < len(field); i++ {
		value = value<<8 | int64(field[i])
	}
	return value
}
