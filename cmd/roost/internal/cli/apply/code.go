package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/roost/roost/cmd/roost/internal/manifest"
	"github.com/roost/roost/proto/bundle"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// code is the folder that a template's document names.
type code struct {
	folder *bundle.Folder
	digest string
	bytes  int64
}

// measureCode gives each template that names a folder the digest of that, so that it compares with one that is stored.
func measureCode(documents []manifest.Document) (map[string]*code, error) {
	var faults []error
	measured := map[string]*code{}
	for i := range documents {
		document := &documents[i]
		dir := document.CodeFolder
		if dir == "" {
			continue
		}
		if measured[dir] == nil {
			var (
				c   code
				err error
			)
			if c.folder, err = bundle.Scan(dir); err == nil {
				c.digest, c.bytes, err = c.folder.Measure()
			}
			if err != nil {
				faults = append(faults, document.Fault(manifest.CodePath, "%v", err))
				continue
			}
			measured[dir] = &c
		}
		template, _ := document.Request.(*v1.CreateTemplateRequest)
		template.Spec.Code = &v1.Code{Digest: measured[dir].digest}
	}
	return measured, errors.Join(faults...)
}

// codeOf is nil unless the step has a folder to upload.
func (p *Plan) codeOf(step *Step) *code {
	if step.Outcome != Created {
		return nil
	}
	return p.code[step.Document.CodeFolder]
}

func (p *Plan) upload(ctx context.Context, step *Step, observer Observer) error {
	c := p.codeOf(step)
	if c == nil {
		return nil
	}
	stored, err := observer.Upload(ctx, step.Ref.Tenant, c.folder)
	if err == nil && stored.GetDigest() != c.digest {
		return fmt.Errorf("%s has changed since it was checked; apply again", step.Document.CodeFolder)
	}
	return err
}
