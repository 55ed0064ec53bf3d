package gobuild

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal"
	"github.com/otelstatsgo/otelstats-go/internal/gobuild/locknames"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite/nametable"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
)

const (
	internalPrefix = version.Module + "/internal/"
	// injectedPackage starts the engine. Every package main is given an import of it.
	injectedPackage = internalPrefix + "gobuild/injected"
)

// A compilation is the step that compiles one package.
type compilation struct {
	*step
	pkg     string
	workDir string
	files   []locknames.Source
	members []member // to be added to the archive
}

type member struct{ name, content string }

func (s *step) compile() error {
	archive := s.flag("-o")
	files, err := s.sources()
	if err != nil || len(files) == 0 {
		return become(s.tool, s.args) // The compiler explains a file that is missing.
	}
	if !slices.Contains(s.args, "-pack") {
		return unknownToolchain(errors.New("its compiler is called without -pack"))
	}
	c := &compilation{step: s, pkg: s.flag("-p"), workDir: filepath.Dir(archive), files: files}

	var names nametable.Table
	var namesErr error
	var naming sync.WaitGroup
	naming.Go(func() { names, namesErr = s.lockNames(files) })
	if err := c.run(); err != nil {
		return err
	}
	naming.Wait()

	if len(names) > 0 {
		c.keep(namesMember, string(names.Index()))
	}
	if namesErr != nil {
		s.warn(fmt.Sprintf("some locks in this package will be named after their call sites: %v", namesErr))
	}
	if strings.HasPrefix(c.pkg, internalPrefix) {
		sums, err := sumsOf(files)
		if err != nil {
			return err
		}
		c.keep(sumsMember, sums)
	}
	for _, m := range c.members {
		if err := appendMember(archive, m.name, []byte(m.content)); err != nil {
			return err
		}
	}
	return nil
}

// sources returns the files that are being compiled, which are the last arguments.
func (s *step) sources() ([]locknames.Source, error) {
	first := len(s.args)
	for first > 0 && filepath.Ext(s.args[first-1]) == ".go" {
		first--
	}
	var sources []locknames.Source
	for _, arg := range s.args[first:] {
		path, err := filepath.Abs(arg)
		if err != nil {
			return nil, err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		sources = append(sources, locknames.Source{Path: path, Text: text})
	}
	return sources, nil
}

func (c *compilation) keep(name, content string) {
	c.members = append(c.members, member{name, content})
}

func (c *compilation) run() error {
	if p, found := patches[c.pkg]; found {
		return c.runPatched(p)
	}
	args := c.args
	if c.pkg == "main" {
		added, err := c.importStandIn()
		if err != nil {
			return err
		}
		args = slices.Concat(args, added)
	}
	return inherit(exec.Command(c.tool, args...)).Run()
}

// runPatched compiles the package with its patch. If that fails and the patch is not required, it is omitted.
func (c *compilation) runPatched(p patch) error {
	if p.extension != nil {
		err := c.tryPatch(p.extended())
		if err == nil {
			return nil
		}
		c.warnOfOmitted(*p.extension, err)
	}
	err := c.tryPatch(p)
	if err == nil {
		return nil
	}
	// This also shows the user any error that is not ours.
	if err := inherit(exec.Command(c.tool, c.args...)).Run(); err != nil {
		return err
	}
	if p.without == "" {
		return unknownToolchain(fmt.Errorf("in package %s, %w", c.pkg, err))
	}
	c.warnOfOmitted(p, err)
	return nil
}

// warnOfOmitted has each link of the package warn that a patch is missing.
func (c *compilation) warnOfOmitted(p patch, reason error) {
	c.keep(noteMember, fmt.Sprintf("%s, since this version of %s is not known: %v", p.without, c.pkg, reason))
}

// tryPatch shows what the compiler prints only if that succeeds.
func (c *compilation) tryPatch(p patch) error {
	if p.successor != "" {
		return fmt.Errorf("upgrade to %s", p.successor)
	}
	edited, err := applyRules(p.rules, c.files)
	if err != nil {
		return err
	}
	args := slices.Clone(c.args)
	paths := args[len(args)-len(c.files):]
	for i, file := range c.files {
		if text, found := edited[file.Path]; found {
			if paths[i], err = c.writeAs(file.Path, text); err != nil {
				return err
			}
		}
	}
	system := "other"
	if os.Getenv("GOOS") == "linux" { // The go command sets that for its tools.
		system = "linux"
	}
	for name := range strings.FieldsSeq(strings.ReplaceAll(p.added, "GOOS", system)) {
		text, err := internal.Source.ReadFile("gobuild/added/" + name)
		if err != nil {
			return err
		}
		added, err := c.writeAs(filepath.Join(c.workDir, nametable.AddedFile+name), text)
		if err != nil {
			return err
		}
		args = append(args, added)
	}
	printed, err := exec.Command(c.tool, args...).CombinedOutput()
	if err != nil {
		return compilerError(printed, err)
	}
	c.keep(patchedMember, "")
	_, err = os.Stdout.Write(printed)
	return err
}

// writeAs writes a file that stack traces are to know by another path. It returns the real one.
func (c *compilation) writeAs(knownAs string, text []byte) (string, error) {
	path := filepath.Join(c.workDir, "patched_"+filepath.Base(knownAs))
	return path, os.WriteFile(path, fmt.Appendf(nil, "//line %s:1:1\n%s", knownAs, text), 0o600)
}

// importStandIn returns the files to add to package main, so that it imports the injected package.
// Only the linker knows which packages the program has, so until then an empty package stands in.
func (c *compilation) importStandIn() (files []string, err error) {
	configPath := c.flag("-importcfg")
	config, err := readImportConfig(configPath)
	if err != nil {
		return nil, err
	}
	if config.archives[injectedPackage] != "" {
		return nil, nil // This is the injected package's own test.
	}
	var codegen []string
	for _, flag := range []string{"-shared", "-dynlink", "-linkshared"} {
		if slices.Contains(c.args, flag) {
			codegen = append(codegen, flag)
		}
	}
	c.keep(mainMember, strings.Join(codegen, " "))
	standIn, err := buildStandIn(c.tool, c.workDir, codegen)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(c.workDir, "otelstats_main.go")
	return []string{file}, errors.Join(
		os.WriteFile(file, fmt.Appendf(nil, "package main\n\nimport _ %q\n", injectedPackage), 0o600),
		extendImportConfig(configPath, packageFile(injectedPackage, standIn)),
	)
}

// buildStandIn returns the archive of a package that does nothing. It has to be initialized, as the real one has.
func buildStandIn(compiler, workDir string, codegen []string) (archive string, err error) {
	const text = "package injected\n\nvar initialized bool\n\nfunc init() { initialized = true }\n"
	source, archive := filepath.Join(workDir, "otelstats_standin.go"), filepath.Join(workDir, "otelstats_standin.a")
	if err := os.WriteFile(source, []byte(text), 0o600); err != nil {
		return "", err
	}
	flags := []string{"-p", injectedPackage, "-trimpath", workDir + "=>" + injectedPackage, "-o", archive, "-pack"}
	cmd := exec.Command(compiler, slices.Concat(flags, codegen, []string{source})...)
	if printed, err := cmd.CombinedOutput(); err != nil {
		return "", compilerError(printed, err)
	}
	return archive, nil
}

// sumsOf returns the checksums of a package's source files, one on each line, for [linking.checkLibrary].
// A package has the same checksums when it is compiled with its tests, or for coverage.
func sumsOf(files []locknames.Source) (string, error) {
	var sums strings.Builder
	for _, file := range files {
		switch name := filepath.Base(file.Path); {
		case strings.HasSuffix(name, "_test.go"), name == "covervars.go":
			continue
		case strings.HasSuffix(name, ".cover.go"): // Its first line names the original.
			directive, _, _ := strings.Cut(string(file.Text), "\n")
			original := strings.TrimSuffix(strings.TrimPrefix(directive, "//line "), ":1:1")
			var err error
			if file.Text, err = os.ReadFile(original); err != nil {
				return "", fmt.Errorf("reading the original of %s: %w", name, err)
			}
		}
		sums.WriteString(sumOf(file.Text) + "\n")
	}
	return sums.String(), nil
}

// sumOf ignores carriage returns, which the compiler does too and a checkout on Windows may have added.
func sumOf(source []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(bytes.ReplaceAll(source, []byte("\r"), nil)))
}

// compilerError returns a tool's first message without its place, which is in a file that the user did not write.
func compilerError(printed []byte, err error) error {
	line, _, _ := bytes.Cut(printed, []byte("\n"))
	if _, message, found := bytes.Cut(line, []byte(": ")); found {
		return errors.New(string(message))
	}
	return fmt.Errorf("%v %s", err, line) //nolint:errorlint // A wrapped exit status would suppress the message.
}
