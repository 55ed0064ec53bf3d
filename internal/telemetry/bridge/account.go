package bridge

import (
	"reflect"
	"slices"
	"sync"
	"weak"

	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
)

// An Account holds how much of each running total has been added to a provider's counters.
// The zero value is that of a provider which has had nothing. It is safe for concurrent use.
//
// A borrowed provider outlives a plugin. If counters were observed through a callback, they would vanish at
// Shutdown, before some readers had seen their last counts. Under the next plugin they would come back lower, or
// be counted again in full. So a borrowed provider is only ever given what is new, and keeps the totals itself.
type Account struct {
	mu    sync.Mutex
	added collect.Points
}

// advance returns the part of a total that has not been added yet, and takes it as added.
func (a *Account) advance(total collect.Point) collect.Point {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.added.Raise(total)
}

// maxAccounts bounds the providers that are remembered. Programs have one, but tests make many.
const maxAccounts = 16

type keptAccount struct {
	provider any
	account  *Account
}

// kept holds the accounts of the process's own totals between one plugin and the next, the latest last.
var kept struct {
	sync.Mutex
	accounts []keptAccount
}

// TakeAccount returns the account that was kept for a provider, or a new one.
func TakeAccount(provider metric.MeterProvider) *Account {
	kept.Lock()
	defer kept.Unlock()
	wanted := identity(provider)
	i := slices.IndexFunc(kept.accounts, func(k keptAccount) bool { return k.provider == wanted })
	if i < 0 {
		return new(Account)
	}
	account := kept.accounts[i].account
	kept.accounts = slices.Delete(kept.accounts, i, i+1)
	return account
}

// Keep remembers a for the next plugin on a provider.
func (a *Account) Keep(provider metric.MeterProvider) {
	kept.Lock()
	defer kept.Unlock()
	if len(kept.accounts) == maxAccounts {
		kept.accounts = slices.Delete(kept.accounts, 0, 1)
	}
	kept.accounts = append(kept.accounts, keptAccount{identity(provider), a})
}

// identity returns a value that can be compared to tell providers apart. It does not keep one of the SDK's alive.
func identity(provider metric.MeterProvider) any {
	if sdk, ok := provider.(*sdkmetric.MeterProvider); ok {
		return weak.Make(sdk)
	}
	if reflect.ValueOf(provider).Comparable() {
		return provider
	}
	return new(byte) // which equals no other
}
