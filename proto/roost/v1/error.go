package roostv1

// Error makes the message a Go error. It reads "CODE: message".
func (x *Error) Error() string {
	return x.GetCode().String() + ": " + x.GetMessage()
}
