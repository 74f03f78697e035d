package qjs

import (
	"encoding/binary"
	"iter"
	"unsafe"

	lib "modernc.org/libquickjs"
)

// opcodeSizes has the length of each instruction, as a distance from '0'. The
// engine keeps its own table private.
const opcodeSizes = "15555511111123111111111111111111133333331111111116531113333115551111111115511111262663333333333333333333555551111:::::7775" +
	"11112111112111111111112221111511111111111111111111111151111111111232212221111111111111111111111111111111111111222311111111"

// instructions yields each instruction with its offset.
func instructions(b *lib.TJSFunctionBytecode) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		code := unsafe.Slice(at[byte](b.Fbyte_code_buf), b.Fbyte_code_len)
		for offset, size := 0, 0; offset < len(code); offset += size {
			if size = int(opcodeSizes[code[offset]] - '0'); !yield(offset, code[offset:offset+size]) {
				return
			}
		}
	}
}

// jump returns how far an instruction jumps, from its operand, or 0.
func jump(op []byte) int {
	switch op[0] {
	case lib.EOP_goto8, lib.EOP_if_true8, lib.EOP_if_false8:
		return int(int8(op[1]))
	case lib.EOP_goto16:
		return int(int16(binary.NativeEndian.Uint16(op[1:])))
	case lib.EOP_goto, lib.EOP_if_true, lib.EOP_if_false:
		return int(int32(binary.NativeEndian.Uint32(op[1:])))
	}
	return 0
}

func isCall(op []byte) bool {
	return lib.EOP_call_constructor <= op[0] && op[0] <= lib.EOP_tail_call_method || lib.EOP_call0 <= op[0] && op[0] <= lib.EOP_call3
}

// Spin notices a function that is in a loop which makes no calls. The engine
// notes a frame's position only as it calls out, so such a frame still shows
// the line of an earlier call.
type Spin struct{ frame, pc uintptr }

// polled is a bit of a frame's mode that the engine clears on entry, and never reads.
const polled = 1 << 30

// Poll reports whether the innermost function has neither returned nor changed
// its position since the last poll.
func (s *Spin) Poll(c *Context) bool {
	p := c.runtime().Fcurrent_stack_frame
	if p == 0 {
		return false
	}
	frame := at[lib.TJSStackFrame](p)
	now := Spin{p, frame.Fcur_pc}
	spinning := frame.Fjs_mode&polled != 0 && *s == now
	frame.Fjs_mode, *s = frame.Fjs_mode|polled, now
	return spinning
}

// InLoop moves the site of a spinning function into the loop that it must be
// in. If several could be meant, it gives the function's head. It reads all of
// the function's code, so callers keep the result.
func (s Site) InLoop() Site {
	if s.code == 0 {
		return s
	}
	b := at[lib.TJSFunctionBytecode](s.code)
	last := -1
	if s.pc != 0 {
		last = int(s.pc-b.Fbyte_code_buf) - 1
	}
	type loop struct{ start, end, callsBefore int }
	var outermost []loop
	calls := 0
	for offset, op := range instructions(b) {
		if isCall(op) {
			calls++
		}
		if distance := jump(op); distance < 0 {
			l := loop{offset + 1 + distance, offset + len(op), calls}
			for len(outermost) > 0 && outermost[len(outermost)-1].end > l.start {
				l.start, outermost = min(l.start, outermost[len(outermost)-1].start), outermost[:len(outermost)-1]
			}
			outermost = append(outermost, l)
		}
	}
	// With no loop ahead of it, the position is left over from an earlier call.
	ahead := outermost
	for i, l := range outermost {
		if last < l.end {
			ahead = outermost[i:]
			break
		}
	}
	switch {
	case len(ahead) == 0 || ahead[0].start <= last && last < ahead[0].end:
	case len(ahead) > 1 && ahead[1].callsBefore == ahead[0].callsBefore:
		s.pc = 0
	default:
		s.pc = b.Fbyte_code_buf + uintptr(ahead[0].end)
	}
	return s
}
