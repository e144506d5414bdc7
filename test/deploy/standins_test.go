//go:build deploy

package deploy

import (
	"encoding/base64"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-mcp/holdfast/test/internal/stack"
)

// importStandIns makes the three base images from this machine's programs, under
// the names that the Dockerfile and docker-compose.yml use.
func importStandIns(t *testing.T) {
	t.Helper()
	if images := run(t, exec.Command("docker", "images", "--quiet")); images != "" {
		t.Fatal("-stand-ins needs an engine with no images, since it takes the names of real ones")
	}
	importGo(t)
	importImage(t, imageName(t, "docker-compose.yml", "nginx"), []string{"nginx", "curl"}, nil)
	importImage(t, imageName(t, "deploy/Dockerfile", "node"), []string{"node"}, nil)
}

func imageName(t *testing.T, file, repository string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(stack.Root(), file))
	check(t, err)
	return regexp.MustCompile(`(?:FROM|image:) (` + repository + `:\S+)`).FindStringSubmatch(string(content))[1]
}

// importGo makes an image of the toolchain, with the modules as a proxy on disk.
func importGo(t *testing.T) {
	t.Helper()
	root, cache := goCommand(t, "env", "GOROOT"), goCommand(t, "env", "GOCACHE")
	proxy := filepath.Join(goCommand(t, "env", "GOMODCACHE"), "cache", "download")
	files := []string{"/etc/ssl/certs/ca-certificates.crt"}
	for _, name := range []string{"VERSION", "go.env", "bin/go", "pkg", "src"} {
		files = append(files, filepath.Join(root, name))
	}
	files = append(files, lines(run(t, exec.Command("find", proxy, "-name", "*.mod", "-o", "-name", "*.info")))...)
	for _, zip := range regexp.MustCompile(`"Zip": "(.+)"`).FindAllStringSubmatch(goCommand(t, "mod", "download", "-json"), -1) {
		files = append(files, zip[1])
	}
	files = append(files, compiledPackages(t, cache)...)
	importImage(t, imageName(t, "deploy/Dockerfile", "golang"), []string{"/bin/sh", "mkdir"}, files,
		"PATH=/usr/bin:/bin:"+root+"/bin", "GOCACHE="+cache, "GOPATH=/go", "GOPROXY=file://"+proxy, "GOSUMDB=off")
}

// compiledPackages returns the build cache's files for Holdfast's packages and
// their imports. They only save the image's build from compiling everything.
func compiledPackages(t *testing.T, cache string) []string {
	t.Helper()
	var files []string
	for _, line := range lines(goCommand(t, "list", "-trimpath", "-export", "-deps", "-f", "{{if .Export}}{{.BuildID}} {{.Export}}{{end}}", "./cmd/holdfast")) {
		buildID, archive, _ := strings.Cut(line, " ")
		action, _, _ := strings.Cut(buildID, "/")
		id, err := base64.RawURLEncoding.DecodeString(action)
		check(t, err)
		prefix := hex.EncodeToString(id)
		index, err := filepath.Glob(filepath.Join(cache, prefix[:2], prefix+"*-a"))
		check(t, err)
		files = append(append(files, archive), index...)
	}
	return files
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = stack.Root(), append(os.Environ(), "CGO_ENABLED=0")
	return run(t, cmd)
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// importImage makes an image of programs, their libraries and other files, all
// at the paths that they have here.
func importImage(t *testing.T, name string, programs, files []string, env ...string) {
	t.Helper()
	path := []string{"/usr/local/bin"}
	for _, program := range programs {
		file, err := exec.LookPath(program)
		check(t, err)
		path = append(path, filepath.Dir(file))
		files = append(files, file)
		for _, library := range libraryPath.FindAllStringSubmatch(run(t, exec.Command("ldd", file)), -1) {
			files = append(files, filepath.Clean(library[1]))
		}
	}
	skeleton := t.TempDir()
	check(t, os.Mkdir(filepath.Join(skeleton, "tmp"), 0o777))
	check(t, os.Chmod(filepath.Join(skeleton, "tmp"), 0o777|os.ModeSticky))

	archive := filepath.Join(skeleton, "image.tar")
	tar := exec.Command("tar", "--create", "--file", archive, "--dereference", "--hard-dereference",
		"--exclude", "testdata", "--exclude", "*_test.go", "--exclude", "src/cmd", "--directory", skeleton, "tmp", "--files-from", "-")
	tar.Stdin = strings.NewReader(strings.Join(slices.Compact(slices.Sorted(slices.Values(files))), "\n"))
	run(t, tar)
	args := []string{"import", "--change", "ENV PATH=" + strings.Join(path, ":")}
	for _, variable := range env {
		args = append(args, "--change", "ENV "+variable)
	}
	run(t, exec.Command("docker", append(args, archive, name)...))
	check(t, os.Remove(archive))
}
