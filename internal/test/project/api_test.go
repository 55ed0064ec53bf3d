package project

import (
	"fmt"
	"go/types"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/otelstatsgo/otelstats-go/internal/agent/report"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// api.txt lists what users can rely on. Lines are only ever added: make generate never removes one.
func TestPublicAPI(t *testing.T) {
	const path = "testdata/api.txt"
	now := slices.Concat(goAPI(t), flags(t), signals(), reportFields(), exitStatuses(t))
	slices.Sort(now)
	released, _ := os.ReadFile(path) // Golden reports if it is missing
	for line := range strings.Lines(string(released)) {
		line = strings.TrimSpace(line)
		if !slices.Contains(now, line) {
			t.Fatalf("this breaks the released API: %s", line)
		}
	}
	fixture.Golden(t, path, []byte(strings.Join(now, "\n")+"\n"))
}

func goAPI(t *testing.T) (lines []string) {
	loaded, err := packages.Load(&packages.Config{Dir: fixture.Root(), Mode: packages.NeedTypes}, "./otelstats", "./lockwait", "./jitmetrics/...", "./sampler/...")
	fixture.Check(t, err)
	nested, err := packages.Load(&packages.Config{Dir: fixture.Root() + "/otelwazero", Mode: packages.NeedTypes}, ".")
	fixture.Check(t, err)
	for _, p := range slices.Concat(loaded, nested) {
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				lines = append(lines, describe(object)...)
			}
		}
	}
	return lines
}

func describe(object types.Object) (lines []string) {
	short := (*types.Package).Name
	if c, ok := object.(*types.Const); ok {
		return []string{types.ObjectString(c, short) + " = " + c.Val().ExactString()}
	}
	fields, isStruct := object.Type().Underlying().(*types.Struct)
	name := types.TypeString(object.Type(), short)
	if _, isType := object.(*types.TypeName); !isType {
		return []string{types.ObjectString(object, short)}
	} else if !isStruct {
		lines = append(lines, types.ObjectString(object, short))
	} else {
		lines = append(lines, "type "+name+" struct")
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("field %s.%s %s", name, field.Name(), types.TypeString(field.Type(), short)))
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, types.ObjectString(method.Obj(), short))
		}
	}
	return lines
}

func flags(t *testing.T) (lines []string) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, command := range []string{"export", "report", "run", "attach", "go", "toolexec"} {
		help := fixture.Run(t, ".", otelstats, "help", command)
		for _, m := range regexp.MustCompile(`(?m)^ +((?:-\w, )?--[\w-]+)`).FindAllStringSubmatch(help, -1) {
			lines = append(lines, "flag "+command+" "+m[1])
		}
	}
	return lines
}

func signals() (lines []string) {
	for _, m := range schema.Metrics {
		lines = append(lines, fmt.Sprintf("metric %s: %s, %s", m.Name, m.Kind, m.Unit), fmt.Sprintf("number %s: %s", m.Name, m.Number))
	}
	for _, s := range schema.Spans {
		lines = append(lines, "span "+s.Name)
	}
	for _, a := range schema.Attributes {
		lines = append(lines, "attribute "+string(a.Key))
	}
	for _, a := range schema.ResourceAttributes {
		lines = append(lines, "resource attribute "+string(a.Key))
	}
	return lines
}

func reportFields() (lines []string) {
	for path, object := range map[string]reflect.Type{
		"":                 reflect.TypeFor[report.Report](),
		".tables[]":        reflect.TypeFor[report.Table](),
		".tables[].rows[]": reflect.TypeFor[report.Row](),
	} {
		for field := range object.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				lines = append(lines, "json "+path+"."+name)
			}
		}
	}
	return lines
}

func exitStatuses(t *testing.T) (lines []string) {
	loaded, err := packages.Load(&packages.Config{Dir: fixture.Root(), Mode: packages.NeedTypes | packages.NeedSyntax}, "./cmd/otelstats")
	fixture.Check(t, err)
	scope := loaded[0].Types.Scope()
	for _, name := range scope.Names() {
		meaning, isStatus := strings.CutPrefix(name, "exit")
		if status, isConstant := scope.Lookup(name).(*types.Const); isStatus && isConstant {
			lines = append(lines, fmt.Sprintf("exit %v: %s", status.Val(), meaning))
		}
	}
	return lines
}
