// This is Lifeboat with one more connector. docs/plugins.md says how to build it in a module of your own.
package main

import "lifeboat/cmd"

func main() { cmd.Main() }
