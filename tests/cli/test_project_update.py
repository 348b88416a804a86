def test_a_project_is_updated_from_the_command_line(server):
    project, origin = server.create_project(), "https://media.example.com"
    command = ("project", "update", project.slug)

    updated = server.run(*command, "--name", "客服", "--timezone", "Asia/Shanghai", "--media-origin", origin)
    assert updated.stdout == f"Updated 客服. Time zone: Asia/Shanghai; media origins: {origin}\n"
    assert "time zone's name" in server.run(*command, "--timezone", "Shanghai").stderr
    assert "Give either" in server.run(*command, "--media-origin", origin, "--no-media-origins").stderr
    assert server.run(*command, "--no-media-origins").returncode == 0

    stored = project.get("")
    assert (stored["name"], stored["timezone"], stored["media_origins"]) == ("客服", "Asia/Shanghai", [])
