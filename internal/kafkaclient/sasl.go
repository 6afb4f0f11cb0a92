package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// SASL configures authentication.
type SASL struct {
	Mechanism    string   `yaml:"mechanism" required:"true" enum:"plain,scram-sha-256,scram-sha-512,oauthbearer,aws-msk-iam" doc:"How to authenticate. aws-msk-iam takes credentials from wherever the AWS SDK finds them."`
	Username     string   `yaml:"username" doc:"User name, for plain and scram."`
	Password     string   `yaml:"password" secret:"true" doc:"Password, for plain and scram."`
	Token        string   `yaml:"token" secret:"true" doc:"A fixed token, for oauthbearer."`
	TokenFile    string   `yaml:"token_file" path:"true" doc:"A file that holds the token, read again for each connection."`
	TokenURL     string   `yaml:"token_url" doc:"An OAuth 2 endpoint that issues tokens for client credentials."`
	ClientID     string   `yaml:"client_id" doc:"Client id, for token_url."`
	ClientSecret string   `yaml:"client_secret" secret:"true" doc:"Client secret, for token_url."`
	Scopes       []string `yaml:"scopes" doc:"Scopes to ask of token_url."`

	Extensions map[string]string `yaml:"extensions" doc:"SASL extensions sent with the token."`
}

func (s *SASL) validate() error {
	if s == nil {
		return nil
	}
	switch strings.ToLower(s.Mechanism) {
	case "plain", "scram-sha-256", "scram-sha-512":
		if s.Username == "" || s.Password == "" {
			return fmt.Errorf("sasl: %s needs a username and a password", s.Mechanism)
		}
	case "oauthbearer":
		given := 0
		for _, way := range []string{s.Token, s.TokenFile, s.TokenURL} {
			given += min(len(way), 1)
		}
		if given != 1 {
			return errors.New("sasl: oauthbearer needs exactly one of token, token_file and token_url")
		}
	case "aws-msk-iam":
	default:
		return fmt.Errorf("sasl: unknown mechanism %q; use plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam", s.Mechanism)
	}
	return nil
}

// mechanism returns franz-go's implementation of valid settings.
func (s *SASL) mechanism() (sasl.Mechanism, error) {
	switch strings.ToLower(s.Mechanism) {
	case "plain":
		return plain.Auth{User: s.Username, Pass: s.Password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha512Mechanism(), nil
	case "oauthbearer":
		token := s.tokens()
		return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			t, err := token()
			return oauth.Auth{Token: t, Extensions: s.Extensions}, err
		}), nil
	default:
		return mskIAM()
	}
}

func (s *SASL) tokens() func() (string, error) {
	switch {
	case s.TokenFile != "":
		return func() (string, error) {
			token, err := os.ReadFile(s.TokenFile)
			return strings.TrimSpace(string(token)), err
		}
	case s.TokenURL != "":
		credentials := clientcredentials.Config{ClientID: s.ClientID, ClientSecret: s.ClientSecret, TokenURL: s.TokenURL, Scopes: s.Scopes}
		source := credentials.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, tokenClient))
		return func() (string, error) {
			token, err := source.Token()
			if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
				// The body is left out: it may repeat the secret.
				return "", fmt.Errorf("sasl: token_url answered %s %s", refused.Response.Status, refused.ErrorCode)
			} else if err != nil {
				return "", fmt.Errorf("sasl: token_url: %w", err)
			}
			return token.AccessToken, nil
		}
	default:
		return func() (string, error) { return s.Token, nil }
	}
}

var tokenClient = &http.Client{Timeout: dialTimeout}

func mskIAM() (sasl.Mechanism, error) {
	config, err := awsconfig.LoadDefaultConfig(context.Background())
	if err != nil {
		return nil, fmt.Errorf("sasl: aws-msk-iam: %w", err)
	}
	return aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		keys, err := config.Credentials.Retrieve(ctx)
		return aws.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, UserAgent: clientID}, err
	}), nil
}
