package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"bucketwright.io/sdk"
)

var word = regexp.MustCompile(`[A-Za-z0-9]+`)

func (c Client) refusal(label string, response *http.Response, body []byte) error {
	var code, message string
	var document any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if decoder.Decode(&document) == nil {
		code = cmp.Or(field(document, cmp.Or(c.CodeField, "code")), field(document, "Code"))
		message = cmp.Or(field(document, cmp.Or(c.MessageField, "message")), field(document, "Message"))
	} else {
		code, message = element(body, "Code"), element(body, "Message")
	}
	text := fmt.Sprintf("%s was answered with %d", label, response.StatusCode)
	// Further lines often hold a request id, which would make each retry look like a new failure.
	if line, _, _ := strings.Cut(strings.TrimSpace(message), "\n"); line != "" {
		text += fmt.Sprintf(" (%.300s)", strings.TrimSuffix(line, "."))
	}
	refused := sdk.StoreError(response.StatusCode, camelCase(code), text)
	if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16); err == nil && refused.RetryAfter > 0 {
		refused.RetryAfter = time.Duration(seconds) * time.Second
	}
	return refused
}

func field(document any, path string) string {
	for step := range strings.SplitSeq(path, ".") {
		switch container := document.(type) {
		case map[string]any:
			document = container[step]
		case []any:
			index, err := strconv.Atoi(step)
			if err != nil || index < 0 || index >= len(container) {
				return ""
			}
			document = container[index]
		default:
			return ""
		}
	}
	if number, ok := document.(json.Number); ok {
		return number.String()
	}
	text, _ := document.(string)
	return text
}

func element(body []byte, name string) (text string) {
	decoder := xml.NewDecoder(bytes.NewReader(body))
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == name && decoder.DecodeElement(&text, &start) == nil {
			return text
		}
	}
	return ""
}

// camelCase makes a reason of a code such as user_not_found or 4012.
func camelCase(code string) (reason string) {
	for _, part := range word.FindAllString(code, -1) {
		if part == strings.ToUpper(part) {
			part = strings.ToLower(part)
		}
		reason += strings.ToUpper(part[:1]) + part[1:]
	}
	if reason != "" && reason[0] <= '9' {
		return "Code" + reason
	}
	return reason
}
