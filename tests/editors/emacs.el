;;; Debugs main.py with dap-mode, and prints where each stop puts the cursor.  -*- lexical-binding: t -*-

(defvar stops 0)
(add-hook 'dap-stack-frame-changed-hook
          (lambda (session) (when (dap--debug-session-active-frame session) (cl-incf stops))))

(defun wait-until (condition)
  (with-timeout (60 (error "Waited in vain"))
    (while (not (funcall condition)) (accept-process-output nil 0.05))))

(defun look-after (action)
  (let ((before stops))
    (funcall action)
    (wait-until (lambda () (> stops before))))
  (with-current-buffer (window-buffer)
    (princ (format "%s:%d\n" buffer-file-name (line-number-at-pos)))))

(dap-mode 1)
(find-file "main.py")
(forward-line (1- (string-to-number (getenv "LINE"))))
(dap-breakpoint-toggle)
(look-after (lambda () (dap-debug (copy-tree (cdr (assoc "Python+C++: Current File" dap-debug-template-configurations))))))
(dolist (step '(dap-step-in dap-next dap-step-out))
  (look-after (lambda () (call-interactively step))))
(call-interactively 'dap-continue)
(wait-until (lambda () (not (dap--session-running (dap--cur-session)))))
(with-current-buffer (dap--debug-session-output-buffer (dap--cur-session))
  (princ (buffer-string)))
