int choose(int failed, int fast, int (*check)(int*)) {
    int result = 0;
    if (fast) {
        // The end of this variable's scope is what makes gcc split the jump.
        int position = 0;
        if (failed || check(&position))
            goto bail;  // @goto
    } else {
        result = check(&fast);
        if (result < 0) goto bail;
    }
    return result;
bail:
    return -1;
}
