"""bpfspill-cc, the stand-in for clang that applies the pairs fix.

Every compile of a project starts here, and most need no cure. So `main` and what it imports at
once keep to modules that Python has loaded anyway: no re, typing, pathlib or subprocess.
"""
