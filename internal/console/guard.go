package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"lifeboat/internal/config"
)

// sealed keeps other sites' pages from framing the console or sending it
// commands, and the console from loading anything that is not its own.
func sealed(next http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(refusing(http.StatusForbidden, "another site's page may not send commands"))
	next = protection.Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// guarded asks for the token. Without one the address is loopback, and the Host
// header must say so too: a site can point its own name at 127.0.0.1.
func (s *Server) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := s.settings().Token; {
		case token == "" && !config.Loopback((&url.URL{Host: r.Host}).Hostname()):
			writeError(w, refuse(http.StatusForbidden, "without http.token the daemon answers only as localhost or a loopback address"))
		case token != "" && !bears(r, token):
			w.Header().Set("WWW-Authenticate", `Bearer realm="lifeboat"`)
			writeError(w, refuse(http.StatusUnauthorized, "the token is missing or wrong; send the daemon's http.token as a bearer token"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func bears(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
