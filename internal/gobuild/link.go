package gobuild

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
)

// The build tags of the engine's files.
const (
	injectedTag = "otelstats_injected" // omits what only an uninstrumented build needs
	noSDKTag    = "otelstats_nosdk"    // omits OpenTelemetry
)

const (
	traceAPI  = "go.opentelemetry.io/otel/trace"
	metricAPI = "go.opentelemetry.io/otel/metric"
)

// A linking is the step that links one program.
type linking struct {
	*step
	workDir string
	config  *importConfig
}

func (s *step) link() error {
	configPath := s.flag("-importcfg")
	config, err := readImportConfig(configPath)
	if err != nil {
		return err
	}
	l := &linking{step: s, workDir: filepath.Dir(configPath), config: config}
	if err := l.checkPatches(); err != nil {
		return err
	}
	if err := l.checkLibrary(); err != nil {
		return err
	}
	names, err := l.joinLockNames()
	if err != nil {
		return err
	}
	additions, err := l.additions()
	if err != nil {
		return err
	}
	if err := extendImportConfig(configPath, additions...); err != nil {
		return err
	}

	// The table of names can be longer than an argument may be, so it goes into a file of arguments.
	// The linker ignores a variable that the program does not have.
	settings := fmt.Appendf(nil, "-X\ninternal/sync.LockIndex=%s\n-X\n%s.enabledByDefault=%t\n",
		names, injectedPackage, !l.isTest())
	arguments := filepath.Join(l.workDir, "otelstats.args")
	if err := os.WriteFile(arguments, settings, 0o600); err != nil {
		return err
	}
	return become(s.tool, append([]string{"@" + arguments}, s.args...))
}

func (l *linking) has(pkg string) bool { return l.config.archives[pkg] != "" }

func (l *linking) isPatched(pkg string) bool { return hasMember(l.config.archives[pkg], patchedMember) }

func (l *linking) isTest() bool { return slices.Contains(l.args, "testing.testBinary=1") }

// checkPatches rejects a program that lacks a required patch, and warns of each other patch that was omitted.
func (l *linking) checkPatches() error {
	for _, pkg := range slices.Sorted(maps.Keys(patches)) {
		if !l.has(pkg) {
			continue
		}
		warning, err := readMember(l.config.archives[pkg], noteMember)
		if err != nil {
			return err
		}
		if patches[pkg].without == "" && !l.isPatched(pkg) {
			return unknownToolchain(fmt.Errorf("package %s was compiled without instrumentation", pkg))
		}
		if warning != nil {
			l.warn(string(warning))
		}
	}
	return nil
}

// joinLockNames makes one table of the lock names of all packages.
func (l *linking) joinLockNames() (joined []byte, err error) {
	for _, pkg := range slices.Sorted(maps.Keys(l.config.archives)) {
		index, err := readMember(l.config.archives[pkg], namesMember)
		if err != nil {
			return nil, err
		}
		joined = append(joined, index...)
	}
	return joined, nil
}

// additions returns the lines that the linker's configuration gains.
func (l *linking) additions() (lines []string, err error) {
	codegen, err := readMember(l.args[len(l.args)-1], mainMember)
	if err != nil {
		return nil, err
	}
	// A plugin has no such member, and uses the engine of the program that loads it.
	importsStandIn := codegen != nil
	if importsStandIn {
		archives, err := l.inject(strings.Fields(string(codegen)))
		if err != nil {
			return nil, err
		}
		for pkg, archive := range archives {
			lines = append(lines, packageFile(pkg, archive))
		}
	}
	if info, err := strconv.Unquote(l.config.modinfo); err == nil {
		lines = append(lines, "modinfo "+strconv.Quote(withOtelstats(info, importsStandIn && l.needsEngine())))
	}
	return lines, nil
}

// needsEngine is false only for a program that has no lock at all.
func (l *linking) needsEngine() bool { return l.has("sync") }

// inject returns the archives that the linker needs besides the program's: the engine's, or else the stand-in.
func (l *linking) inject(codegen []string) (archives map[string]string, err error) {
	b := l.newBuilder(codegen)
	if l.needsEngine() {
		archives, err = l.buildEngine(b)
	} else {
		archives = make(map[string]string)
		archives[injectedPackage], err = buildStandIn(b.tool("compile"), l.workDir, codegen)
	}
	if err != nil {
		return nil, fmt.Errorf("compiling the wait engine: %w", err)
	}
	return archives, forgetFingerprint(archives[injectedPackage])
}

// buildEngine compiles the engine with its OpenTelemetry output if the program's SDK allows, and otherwise without.
// Package otelstats brings that output with it, and takes over the engine through it.
func (l *linking) buildEngine(b *builder) (archives map[string]string, err error) {
	defer b.cache.trim()
	switch {
	case l.isPatched(traceSDK) || l.isPatched(metricSDK) || l.has(pluginPackage):
		if archives, err = b.buildMissing(injectedTag); err == nil {
			return archives, nil
		}
		l.warn(fmt.Sprintf("only otelstats run will show this program's waits, "+
			"since its OpenTelemetry does not fit; v1.20 and later do: %v", err))
	case l.lacksSDK():
		l.warn("this program has the OpenTelemetry API but not the SDK, so only otelstats run will show its waits; " +
			"to send them to another implementation's providers, call otelstats.Register")
	}
	return b.buildMissing(injectedTag, noSDKTag)
}

// lacksSDK reports whether the program may have providers that the engine will never learn of.
// In a test binary the engine is off by default, so that does not matter.
func (l *linking) lacksSDK() bool {
	hasAPI, hasSDK := l.has(traceAPI) || l.has(metricAPI), l.has(traceSDK) || l.has(metricSDK)
	return hasAPI && !hasSDK && !l.has(pluginPackage) && !l.isTest()
}

// forgetFingerprint lets an archive take the stand-in's place.
// Package main has noted the fingerprint of that, but the linker checks none that is zero.
func forgetFingerprint(archive string) error {
	const objectStart, fingerprintSize = "\n!\n\x00go120ld", 8
	data, err := os.ReadFile(archive)
	if err != nil {
		return err
	}
	_, rest, found := bytes.Cut(data, []byte(objectStart))
	if !found || len(rest) < fingerprintSize {
		return unknownToolchain(errors.New("its object files have a new format"))
	}
	clear(rest[:fingerprintSize])
	return os.WriteFile(archive, data, 0o600)
}

// withOtelstats adds the command's release to a binary's build information as a setting.
// If the engine is inside, it also adds the module, so that a bill of materials has it.
func withOtelstats(info string, hasEngine bool) string {
	modules, settings, found := strings.Cut(info, "\nbuild\t")
	if !found {
		return info
	}
	if hasEngine && !strings.Contains(modules, "\t"+version.Module+"\t") {
		modules += "\ndep\t" + version.Module + "\t" + strings.Replace(version.String(), "devel", "(devel)", 1) + "\t"
	}
	return modules + "\nbuild\t" + version.BuildSetting + "=" + version.String() + "\nbuild\t" + settings
}
