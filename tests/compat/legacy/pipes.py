# Text goes through a pipe.
import subprocess, sys

echo = [sys.executable, '-c', 'import sys; sys.stdout.write(sys.stdin.readline())']
process = subprocess.Popen(echo, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
print process.communicate('a b\n')[0].split()
process = subprocess.Popen(echo, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
process.stdin.write('%d\n' % 3)
print int(process.stdout.readline()), process.wait()
print subprocess.check_output([sys.executable, '-c', 'print(1)']).strip() == '1'
