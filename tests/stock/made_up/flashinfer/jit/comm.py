import socket


def gen_network_module():
    with socket.create_server(("127.0.0.1", 0)) as own, socket.socket() as client:
        client.connect(own.getsockname())
