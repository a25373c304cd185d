# Adds @top@ to the open Vivado project: source this file.
set rtl [file join [file dirname [file normalize [info script]]] .. rtl]
add_files [glob -directory $rtl *.v *.mem]

# Vivado only warns of a memory image that it cannot find, and leaves that ROM empty.
set_msg_config -id {Synth 8-4445} -new_severity ERROR
