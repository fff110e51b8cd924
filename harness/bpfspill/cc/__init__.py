"""bpfspill-cc, the stand-in for clang that fixes what fails and leaves all else as it is.

`main` runs the user's command as a `job`. Most results pass the `first_look`. For the others,
`search` tries the `strategies`, judging each by a `trial`, and `verdict` picks what to hand over.

Every command of a build starts here, so each of those steps is imported only when it is reached.
"""
