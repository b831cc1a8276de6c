//! Binds the TCP listener.

use std::io;
use std::net::{SocketAddr, TcpListener};

/// Uses a backlog of 4096. The default of 128 drops connections when thousands of agents reconnect.
pub(crate) fn bind_listener(address: SocketAddr) -> io::Result<TcpListener> {
    let socket =
        socket2::Socket::new(socket2::Domain::for_address(address), socket2::Type::STREAM, None)?;
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    Ok(socket.into())
}
