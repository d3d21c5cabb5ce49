"""The code that runs in a template and in each worker. It needs only the standard library.

None of it is part of the security boundary, which is in `_anvil_lockdown`. A new module must also be listed in
`src/modules.rs`. The daemon sends only those modules, so this file never runs in a jail.

Starting up
    template        The entry point of a template, which workers are forked from
    standalone      The entry point of a worker that has no template
    preload         Imports a profile's libraries
    early_imports   Imports a caller's libraries in a learned template
    import_trial    Tries the imports in a jail first
    warm_up         Uses a profile's libraries once, to fill their caches
    prefault        Finds the pages that a run touches, so that a waiting worker can fault them in
    no_namespaces   Workarounds for Linux jails without namespaces
    replacements    Replaces a built-in function
    work_alias      Rewrites /mnt/data to the working directory, in a jail without namespaces
    system_info     Gives the jail's name, disk and memory in place of the host's
    library_fixes   Adjusts libraries that would fail at an ordinary job, in a jail or in Anvil's own environment
    workbench       Sets up a jail that may start processes
Running code
    worker          Waits for the daemon's configuration, and runs a script or a session
    script          Runs source as `python script.py` would
    commands        Runs a program
    step            Compiles and runs code, and keeps its last value
    seeds           Seeds `random` and numpy
    stdin           Sets up standard input
    import_hooks    Adjusts a library once it is imported
    libc            Calls into libc
    user_code       Tells the user's files and frames from those of libraries
    notices         Collects sentences for the result
Code that was written for a notebook
    notebook        Installs the rest of this group
    event_loop      Runs top-level `await`
    magic_syntax    Rewrites `%magic`, `!command` and `name?` as Python
    magics, timing  The magics
    shell_commands  Runs `!command`. Without processes it answers `!pip`, and refuses the rest
    ipython         Provides `get_ipython()` and stand-ins for IPython's modules
    display         Shows a value as text or as a figure file
    display_objects `HTML`, `Image` and the rest of `IPython.display`
    html_text       Turns HTML into text
    figures         Saves figures as files
    fonts           Finds fonts for the characters that matplotlib's own font lacks
    library_output  Redirects `show()` in other libraries, and widens tables
    temporary_files Names the files that were saved outside the output
Sessions
    session         Runs one step after another
    reloading       Imports a module again once its file has changed
    tools           Calls the caller's functions
    open_files      Flushes open files after each step
    values, tables  Encodes and decodes values. The Python client shares these two files
Rolling back
    copies          Forks a frozen copy of the worker, and resumes in it
    threads         Finds the threads that a fork would lose, and revives thread pools
    shared_state    Restores what a copy shares with its worker, such as file offsets
Explaining denials
    hook            The audit hook, which checks files, sockets and processes
    imports         Checks imports
    paths           Resolves paths, and compares them with the allowed roots
    refusal         Raises `SandboxBlocked`, and reports it to the daemon
"""
