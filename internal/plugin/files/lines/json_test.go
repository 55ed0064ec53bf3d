package lines

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestArrayOverItsLimitIsRejected(t *testing.T) {
	for text, isRejected := range map[string]bool{`[1,2,3]`: false, `[1,2,3,4]`: true} {
		d := jsontext.NewDecoder(strings.NewReader(text))
		err := Elements(d, 3, d.SkipValue)
		if errors.Is(err, ErrLimit) != isRejected {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
