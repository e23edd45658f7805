# Writes valgrind's suppressions to ${suppressions}. Memcheck takes the AES-GCM tag of every TLS
# record for undefined and traces it to ring's key set-up; OpenSSL's like assembly draws the same
# report (openssl/openssl#19719). Only comparing a tag and sending TLS records are excused.
set(suppressions ${CMAKE_CURRENT_BINARY_DIR}/valgrind.supp)
file(WRITE ${suppressions} "{\n tag-compared\n Memcheck:Cond\n fun:*ring*verify_slices_are_equal*\n}\n"
     "{\n tag-compared-inline\n Memcheck:Cond\n fun:*rustls*ring*MessageDecrypter*decrypt*\n}\n")

# A system call's argument cannot be named by a pattern, and rustls writes up to 64 pieces at once.
set(arguments "socketcall.sendto(msg)")
foreach(piece RANGE 63)
  list(APPEND arguments "sendmsg(msg.msg_iov[${piece}])")
endforeach()
foreach(argument IN LISTS arguments)
  file(APPEND ${suppressions}
       "{\n tag-sent\n Memcheck:Param\n ${argument}\n ...\n fun:*rustls*write_t*\n}\n")
endforeach()
