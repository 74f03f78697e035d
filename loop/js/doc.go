// Package js runs JavaScript on the reference loop.
package js
