package apierr

import (
	v1 "github.com/roost/roost/proto/roost/v1"
)

// About names the field of a request that led to a refusal, and keeps its code and message. It returns nil for nil.
func About(path string, err error) error {
	if err == nil {
		return nil
	}
	refusal := From(err)
	return &v1.Error{Code: refusal.GetCode(), Message: refusal.GetMessage(), Fields: []*v1.FieldFault{{Path: path, Message: refusal.GetMessage()}}}
}
