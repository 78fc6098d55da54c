// Package roostv1 holds the messages of Roost's API and log.
package roostv1
