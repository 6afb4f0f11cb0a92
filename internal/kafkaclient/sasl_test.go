package kafkaclient

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func firstMessage(t *testing.T, s SASL, host string) (string, error) {
	mechanism, err := s.mechanism()
	if err != nil {
		t.Fatal(err)
	}
	_, message, err := mechanism.Authenticate(t.Context(), host)
	return string(message), err
}

func TestTokensComeFromTheEndpointAndSecretsStayOutOfErrors(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if _, secret, _ := r.BasicAuth(); secret != "right" {
			http.Error(w, "no such secret: hunter2", http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, `{"access_token":"issued","expires_in":600}`)
	}))
	defer endpoint.Close()
	s := SASL{Mechanism: "oauthbearer", TokenURL: endpoint.URL, ClientID: "backup", ClientSecret: "right"}
	if message, err := firstMessage(t, s, "kafka:9093"); err != nil || !strings.Contains(message, "auth=Bearer issued") {
		t.Fatal(message, err)
	}
	s.ClientSecret = "hunter2"
	if _, err := firstMessage(t, s, "kafka:9093"); err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "hunter2") {
		t.Fatal(err)
	}
}

func TestMSKIAMSignsWithTheSDKsCredentials(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	// The host is only signed, never dialled.
	message, err := firstMessage(t, SASL{Mechanism: "AWS-MSK-IAM"}, "b-1.demo.kafka.eu-west-1.amazonaws.com:9098")
	if err != nil || !strings.Contains(message, "AKIDEXAMPLE/") || !strings.Contains(message, "/eu-west-1/kafka-cluster/") {
		t.Fatal(message, err)
	}
}
