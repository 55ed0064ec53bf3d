// Package project holds the tests of the project as a whole: its imports, its public API, its docs and its releases.
package project
