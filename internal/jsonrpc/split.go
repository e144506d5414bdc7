package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// fewMembers is how many names are compared one by one, which spares a map.
const fewMembers = 16

// maxMembers bounds what splitting costs, which for short members is many times
// their size. Objects that are only carried, such as arguments, may have more.
const maxMembers = 4096

var errTooManyMembers = fmt.Errorf("an object has more than the limit of %d members", maxMembers)

// ErrAmbiguous marks an object that two parsers could read differently.
var ErrAmbiguous = errors.New("ambiguous member")

var errNotObject = errors.New("not a JSON object")

// Values that Holdfast only carries are not judged: JavaScript servers emit half
// a surrogate pair whenever they cut a string short.
var lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}

func newDecoder(data []byte) *jsontext.Decoder {
	// From a bytes.Buffer the decoder reads in place.
	return jsontext.NewDecoder(bytes.NewBuffer(data), lenient...)
}

// ParseObject splits data, and keeps pointing into it. Empty data is the empty
// object. Two names that differ at most in case are refused.
func ParseObject(data Value) (Object, error) { return split(data) }

// split is ParseObject that, in the same pass, splits the objects along a path.
func split(data Value, path ...string) (Object, error) {
	if len(data) == 0 || string(data) == "{}" {
		return Object{}, nil
	}
	if data.Kind() != '{' {
		return Object{}, errNotObject
	}
	s := splitters.Get().(*splitter) //nolint:forcetypeassert // the pool holds nothing else
	s.reset(data)
	defer func() {
		s.reset(nil)
		splitters.Put(s)
	}()
	object, err := s.object(path)
	if err == nil {
		err = object.checkUnique()
	}
	if err != nil {
		return Object{}, err
	}
	return object, checkEnd(&s.decoder)
}

// A splitter is reused, since making a decoder costs more than reading a small message.
type splitter struct {
	data    []byte
	input   bytes.Buffer
	decoder jsontext.Decoder
}

var splitters = sync.Pool{New: func() any { return new(splitter) }}

func (s *splitter) reset(data []byte) {
	s.data, s.input = data, *bytes.NewBuffer(data)
	s.decoder.Reset(&s.input, lenient...)
}

// object reads the object that comes next.
func (s *splitter) object(path []string) (Object, error) {
	if _, err := s.decoder.ReadToken(); err != nil {
		return Object{}, err
	}
	members := make([]member, 0, 8) // on the stack
	for s.decoder.PeekKind() != '}' {
		if len(members) == maxMembers {
			return Object{}, errTooManyMembers
		}
		m, err := s.member(path)
		if err != nil {
			return Object{}, err
		}
		members = append(members, m)
	}
	_, err := s.decoder.ReadToken()
	return Object{append([]member(nil), members...)}, err
}

func (s *splitter) member(path []string) (m member, err error) {
	name, err := s.decoder.ReadValue()
	if err != nil {
		return m, err
	}
	m.name = readName(name) // the decoder allows only a string here
	if len(path) == 0 || m.name != path[0] || s.decoder.PeekKind() != '{' {
		m.value, err = readValue(&s.decoder, s.data)
		return m, err
	}
	start := s.decoder.InputOffset()
	inner, err := s.object(path[1:])
	if err != nil {
		return m, err
	}
	end := s.decoder.InputOffset()
	m.value = bytes.TrimLeft(s.data[start:end:end], ": \t\r\n")
	// An ambiguous object is refused only by those who look into it.
	if inner.checkUnique() == nil {
		m.split = &inner
	}
	return m, nil
}

// checkUnique refuses two names that differ at most in case.
func (o Object) checkUnique() error {
	var seen map[string]bool
	if len(o.members) > fewMembers || slices.ContainsFunc(o.members, func(m member) bool { return !isASCII(m.name) }) {
		seen = make(map[string]bool)
	}
	for i, m := range o.members {
		var twice bool
		if seen == nil {
			twice = slices.ContainsFunc(o.members[:i], named(m.name))
		} else {
			folded := strings.ToLower(strings.ToUpper(m.name))
			twice, seen[folded] = seen[folded], true
		}
		if twice {
			return fmt.Errorf("%w: %.64q appears twice", ErrAmbiguous, m.name)
		}
	}
	return nil
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// readValue returns the next value as a part of data, not of the decoder.
func readValue(decoder *jsontext.Decoder, data []byte) (Value, error) {
	value, err := decoder.ReadValue()
	end := int(decoder.InputOffset())
	return data[end-len(value) : end : end], err
}

// checkSyntax says why data is not exactly one JSON value, or returns nil.
func checkSyntax(data []byte) error {
	decoder := newDecoder(data)
	if _, err := decoder.ReadValue(); err != nil {
		return err
	}
	return checkEnd(decoder)
}

func checkEnd(decoder *jsontext.Decoder) error {
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("more text follows the JSON value")
	}
	return nil
}
