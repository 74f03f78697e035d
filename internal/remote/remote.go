// Package remote keeps the credentials for a server out of messages about it.
package remote

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const (
	// minSecret is the shortest value that is hidden. Shorter ones, such as a
	// tenant's number, would match status codes and ports.
	minSecret = 4
	// maxMessage bounds what a server can put in a message, in characters.
	maxMessage = 400
)

// Server is an address with its credentials taken out.
type Server struct {
	URL url.URL
	// Authorization is the header that stands for the URL's credentials, or "".
	Authorization string
	secrets       []string
}

// Parse takes a URL with one of the schemes. Its errors never quote the URL.
func Parse(raw string, schemes ...string) (*Server, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "":
		return nil, fmt.Errorf("want a URL that starts with %s:// and names a host", strings.Join(schemes, ":// or "))
	case strings.Contains(u.Path+u.RawQuery+u.Fragment, "@"):
		return nil, errors.New("the URL has an @ after its host: in a password, write / as %2F, ? as %3F and # as %23")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the URL must not have a part after ? or #")
	}
	s := &Server{URL: url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}}
	if u.User != nil {
		password, _ := u.User.Password()
		s.Authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
		s.Hide(s.Authorization)
		s.Hide(cmp.Or(password, u.User.Username()))
	}
	return s, nil
}

// Hide adds a secret. Of a value such as "Bearer abc", the last word is one too.
func (s *Server) Hide(value string) {
	for _, secret := range []string{value, value[strings.LastIndexByte(value, ' ')+1:]} {
		if len(secret) >= minSecret {
			s.secrets = append(s.secrets, secret)
		}
	}
	slices.SortFunc(s.secrets, func(a, b string) int { return len(b) - len(a) })
}

// Clean returns text as one short line with no secrets and no control
// characters. A server may echo a request's headers in its refusal.
func (s *Server) Clean(text string) string {
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "[hidden]")
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || r == unicode.ReplacementChar || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > maxMessage {
		return string(line[:maxMessage]) + "…"
	}
	return string(line)
}
