package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Value is a piece of JSON text, kept as it was written.
type Value = jsontext.Value

// Values that Holdfast only carries are not judged: JavaScript servers emit half
// a surrogate pair whenever they cut a string short.
var lenient = jsontext.AllowInvalidUTF8(true)

func newDecoder(data []byte) *jsontext.Decoder {
	// From a bytes.Buffer the decoder reads in place.
	return jsontext.NewDecoder(bytes.NewBuffer(data), lenient, jsontext.AllowDuplicateNames(true))
}

// An Object is a JSON object split into members whose values stay unparsed, so
// that one can be replaced while the others pass through byte for byte. Its
// methods never change it, and the zero value is the empty object.
type Object struct {
	members []member
}

type member struct {
	name  string
	value Value
}

// ErrAmbiguous marks an object that two parsers could read differently.
var ErrAmbiguous = errors.New("ambiguous member")

var errNotObject = errors.New("not a JSON object")

// ParseObject splits data, and keeps pointing into it. Empty data is the empty
// object. Two names that differ at most in case are refused.
func ParseObject(data Value) (Object, error) {
	var object Object
	if len(data) == 0 {
		return object, nil
	}
	if data.Kind() != '{' {
		return object, errNotObject
	}
	decoder := newDecoder(data)
	if _, err := decoder.ReadToken(); err != nil {
		return Object{}, err
	}
	seen := make(map[string]bool)
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return Object{}, err
		}
		name := token.String()
		value, err := readValue(decoder, data)
		if err != nil {
			return Object{}, err
		}
		folded := strings.ToLower(strings.ToUpper(name))
		if seen[folded] {
			return Object{}, fmt.Errorf("%w: %.64q appears twice", ErrAmbiguous, name)
		}
		seen[folded] = true
		object.members = append(object.members, member{name, value})
	}
	if _, err := decoder.ReadToken(); err != nil {
		return Object{}, err
	}
	return object, checkEnd(decoder)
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

// Get returns the named member's value, or nil. Case is ignored, since a server
// may ignore it too, and must not act on a member that Holdfast overlooked.
func (o Object) Get(name string) Value {
	for _, m := range o.members {
		if strings.EqualFold(m.name, name) {
			return m.value
		}
	}
	return nil
}

// Text returns the named member if it is a string.
func (o Object) Text(name string) (string, bool) { return Unquote(o.Get(name)) }

// Object splits the named member. One that is missing or null is empty.
func (o Object) Object(name string) (Object, error) {
	value := o.Get(name)
	if value.Kind() == 'n' {
		return Object{}, nil
	}
	object, err := ParseObject(value)
	if err != nil {
		return Object{}, fmt.Errorf("%s: %w", name, err)
	}
	return object, nil
}

// With returns o with the named member set, in place of one in any other case.
func (o Object) With(name string, value Value) Object {
	members := append(make([]member, 0, len(o.members)+1), o.members...)
	if i := slices.IndexFunc(members, named(name)); i >= 0 {
		members[i] = member{name, value}
		return Object{members}
	}
	return Object{append(members, member{name, value})}
}

// Without returns o without the named member, in any case.
func (o Object) Without(name string) Object {
	return Object{slices.DeleteFunc(slices.Clone(o.members), named(name))}
}

func named(name string) func(member) bool {
	return func(m member) bool { return strings.EqualFold(m.name, name) }
}

// Encode joins the members again, in their order.
func (o Object) Encode() Value {
	size := len("{}\n")
	for _, m := range o.members {
		size += len(m.name) + len(m.value) + len(`"":,`)
	}
	out := append(make([]byte, 0, size), '{')
	for i, m := range o.members {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(appendQuote(out, m.name), ':'), m.value...)
	}
	return append(out, '}')
}

// Quote returns s as a JSON string.
func Quote(s string) Value { return appendQuote(nil, s) }

func appendQuote(out []byte, s string) []byte {
	out, _ = jsontext.AppendQuote(out, s) // the error only reports that bad UTF-8 was replaced
	return out
}

// Unquote returns the text of value if it is a string.
func Unquote(value Value) (string, bool) {
	if value.Kind() != '"' {
		return "", false
	}
	text, _ := jsontext.AppendUnquote(nil, value) // as in appendQuote
	return string(text), true
}
